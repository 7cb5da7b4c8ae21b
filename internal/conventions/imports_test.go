package conventions

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/curtain/curtain/"

// layers lists folders from the top down. A package belongs to the first folder that contains the
// package, and may import only from its own layer and the layers below.
var layers = []string{
	"examples", "runtime", "pause", "tracing", "actors",
	"internal/lifecycle", "internal/events", "internal/errortype", "internal/plan", "internal/engine", "internal/restart", "phases", "internal",
}

// goList returns a field of "go list", such as Imports or Deps, for each package of this module.
func goList(t *testing.T, field string) map[string][]string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		words := strings.Fields(line)
		packages[strings.TrimPrefix(words[0], module)] = words[1:]
	}
	return packages
}

// layer returns the index of a package's layer, or -1.
func layer(pkg string) int {
	return slices.IndexFunc(layers, func(folder string) bool { return strings.HasPrefix(pkg+"/", folder+"/") })
}

func TestImportsPointDown(t *testing.T) {
	for pkg, imports := range goList(t, "Imports") {
		if layer(pkg) < 0 {
			t.Errorf("%s is in none of the folders %v", pkg, layers)
		}
		for _, path := range imports {
			if ours, ok := strings.CutPrefix(path, module); ok && layer(ours) < layer(pkg) {
				t.Errorf("%s imports %s, which is above it", pkg, ours)
			}
			if first, _, _ := strings.Cut(path, "/"); strings.Contains(pkg, "scope") && strings.Contains(first, ".") && path != module+"internal/scopes" {
				t.Errorf("%s imports %s, which is not in the standard library", pkg, path)
			}
		}
	}
}

func TestTheCoreLinksNoOptionalPart(t *testing.T) {
	deps := goList(t, "Deps")
	for _, pkg := range []string{"runtime", "actors", "actors/durable"} {
		if len(deps[pkg]) == 0 {
			t.Fatalf("go list shows nothing for %s", pkg)
		}
		for _, path := range deps[pkg] {
			for _, optional := range []string{"/exporters/otlp", "/otel/sdk/trace", "google.golang.org/grpc", "go.etcd.io", "go-systemd", "modernc.org", "jackc/pgx"} {
				if strings.Contains(path, optional) {
					t.Errorf("%s links %s", pkg, path)
				}
			}
		}
	}
}
