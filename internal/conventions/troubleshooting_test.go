package conventions

import (
	"go/scanner"
	"go/token"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// productStrings returns every string literal of the library, without its tests and examples.
func productStrings(t *testing.T) (literals []string) {
	for name, code := range readFiles(t, ".go") {
		if strings.HasSuffix(name, "_test.go") || strings.HasPrefix(name, "examples/") || strings.HasPrefix(name, "benchmarks/") {
			continue
		}
		var s scanner.Scanner
		s.Init(token.NewFileSet().AddFile(name, -1, len(code)), []byte(code), nil, 0)
		for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
			if literal, err := strconv.Unquote(text); kind == token.STRING && err == nil {
				literals = append(literals, literal)
			}
		}
	}
	return literals
}

// The page quotes a text at the start of a row, and writes … for each part that varies.
func TestEveryTextThatTroubleshootingQuotesIsInTheSource(t *testing.T) {
	page, _, _ := strings.Cut(readFiles(t, ".md")["docs/troubleshooting.md"], "## Nothing is logged")
	quotes := regexp.MustCompile("(?m)^\\| `([^`]+)`").FindAllStringSubmatch(page, -1)
	if len(quotes) == 0 {
		t.Fatal("the page quotes nothing")
	}
	literals := productStrings(t)
	for _, quote := range quotes {
		pattern := regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(quote[1]), "…", `%\w`))
		if !slices.ContainsFunc(literals, pattern.MatchString) {
			t.Errorf("no error or log line says %q", quote[1])
		}
	}
}
