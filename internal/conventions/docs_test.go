package conventions

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var repository = os.DirFS("../..")

// readFiles returns, by path, the text of each file in the repository whose name has the suffix.
func readFiles(t *testing.T, suffix string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	err := fs.WalkDir(repository, ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && d.Name() == ".git" {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, suffix) {
			return err
		}
		text, err := fs.ReadFile(repository, name)
		texts[name] = string(text)
		return err
	})
	if err != nil || len(texts) == 0 {
		t.Fatalf("no %s files: %v", suffix, err)
	}
	return texts
}

// foldSpaces replaces each run of white space with one space, so that indentation does not count.
func foldSpaces(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestEverySnippetIsAnExcerptOfCompiledCode(t *testing.T) {
	var sources []string
	for _, code := range readFiles(t, ".go") {
		sources = append(sources, foldSpaces(code))
	}
	snippet := regexp.MustCompile("(?s)```go\r?\n(.*?)```")
	for name, text := range readFiles(t, ".md") {
		for _, match := range snippet.FindAllStringSubmatch(text, -1) {
			if want := foldSpaces(match[1]); !slices.ContainsFunc(sources, func(code string) bool { return strings.Contains(code, want) }) {
				t.Errorf("%s has a snippet that is in no Go file:\n%s", name, match[1])
			}
		}
	}
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	link := regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	pages := readFiles(t, ".md")
	for name, text := range pages {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			target, anchor := name, match[2]
			if match[1] != "" {
				target = path.Join(path.Dir(name), match[1])
			}
			if _, err := fs.Stat(repository, target); err != nil {
				t.Errorf("%s: %v", name, err)
			} else if anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				t.Errorf("%s links to #%s, which is no heading of %s", name, anchor, target)
			}
		}
	}
}

func TestEveryPublicPackageHasAnExampleWithOutput(t *testing.T) {
	exemplified := map[string]bool{}
	for name, code := range readFiles(t, "_test.go") {
		if strings.Contains(code, "\nfunc Example") && strings.Contains(code, "// Output:") {
			exemplified[path.Dir(name)] = true
		}
	}
	for pkg := range goList(t, "Imports") {
		if public := !strings.Contains(pkg, "internal/") && !strings.HasPrefix(pkg, "examples/"); public && !exemplified[pkg] {
			t.Errorf("%s has no example with checked output", pkg)
		}
	}
}

func TestEveryArrowOfTheSequenceDiagramIsNamedInTheSource(t *testing.T) {
	var source strings.Builder
	for name, code := range readFiles(t, ".go") {
		if dir := path.Dir(name); (dir == "internal/lifecycle" || dir == "internal/plan") && !strings.HasSuffix(name, "_test.go") {
			source.WriteString(code)
		}
	}
	arrows := regexp.MustCompile(`(?m)^ *\w+-+>>\w+: (.*)$`).FindAllStringSubmatch(readFiles(t, ".md")["docs/architecture.md"], -1)
	if len(arrows) == 0 {
		t.Fatal("docs/architecture.md has no sequence diagram")
	}
	for _, arrow := range arrows {
		label := strings.TrimSpace(arrow[1])
		receiver, method, _ := strings.Cut(label, ".")
		received := "case " + label + ":"
		declared := "*" + receiver + ") " + method + "("
		called := regexp.MustCompile(`\b` + regexp.QuoteMeta(label) + `[()]`)
		if code := source.String(); !strings.Contains(code, received) && !strings.Contains(code, declared) && !called.MatchString(code) {
			t.Errorf("%q is no message that is received, and no function", label)
		}
	}
}
