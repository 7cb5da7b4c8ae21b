package mobile_test

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
)

const module = "github.com/curtain/curtain"

// The test binds an app's package in a separate module, because gobind requires
// golang.org/x/mobile among the module's dependencies.
const (
	appModule = "module app\ngo 1.27.0\nrequire golang.org/x/mobile %s\nrequire %s v0.0.0\nreplace %[2]s => %q\n"
	appSource = `package app
import ("` + module + `/pause/mobile"; "` + module + `/runtime")
func NewApp() *mobile.App { return mobile.New(runtime.New()) }`
)

func TestGobindAcceptsTheFacade(t *testing.T) {
	gobind, dir := testenv.Program(t, "gobind"), t.TempDir()
	info, infoErr := buildinfo.ReadFile(gobind)
	root, rootErr := filepath.Abs("../..")
	sums, sumsErr := os.ReadFile("../../go.sum")
	check.NoError(t, infoErr, rootErr, sumsErr)
	for name, text := range map[string]string{
		"go.mod": fmt.Sprintf(appModule, info.Main.Version, module, root), "go.sum": string(sums), "app.go": appSource,
	} {
		check.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	cmd := exec.CommandContext(t.Context(), gobind, "-lang=go,java,objc", "-outdir=out", ".", module+"/pause/mobile")
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOFLAGS=-mod=mod", "GOARCH=", "GOWORK=off")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	for file, wants := range map[string][]string{
		"java/app/App.java":           {"native mobile.App newApp()"},
		"java/mobile/Completion.java": {"void done(java.lang.Exception err)"},
		"java/mobile/App.java": {
			"void start(Completion done)", "void background(double seconds, Completion done)",
			"void foreground(Completion done)", "void terminate(double seconds, Completion done)",
		},
		"src/gobind/Mobile.objc.h": {"(void)background:(double)seconds done:(id<MobileCompletion> _Nullable)done"},
	} {
		got, err := os.ReadFile(filepath.Join(dir, "out", file))
		for _, want := range wants {
			if !strings.Contains(string(got), want) {
				t.Errorf("%s lacks %q: %v\n%s", file, want, err, got)
			}
		}
	}
}
