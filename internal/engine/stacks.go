package engine

import (
	"fmt"
	"runtime/pprof"
	"strconv"
	"strings"
	"unicode"
)

// labelKey marks each goroutine with its component. Goroutines inherit labels,
// so those that a component starts by itself have it too.
const labelKey = "curtain"

// maxStack keeps a batch of 512 spans, each with a stack, below OTLP's 4 MiB.
const maxStack = 6 << 10

// Stacks is the goroutines of each component, at one moment.
type Stacks map[string][]string

// TakeStacks reads the goroutine profile.
func TakeStacks() Stacks {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a strings.Builder cannot fail
	_, records, _ := strings.Cut(profile.String(), "\n")
	stacks := Stacks{}
	for record := range strings.SplitSeq(records, "\n\n") {
		head, rest, _ := strings.Cut(record, "\n")
		labels, frames, _ := strings.Cut(rest, "\n")
		_, value, _ := strings.Cut(labels, strconv.Quote(labelKey)+":")
		if quoted, err := strconv.QuotedPrefix(value); err == nil {
			stacks[quoted] = append(stacks[quoted], formatRecord(head, frames))
		}
	}
	return stacks
}

func formatRecord(head, frames string) string {
	var b strings.Builder
	count, _, _ := strings.Cut(head, " ")
	fmt.Fprintf(&b, "%s goroutine(s):\n", count)
	for line := range strings.Lines(frames) {
		if f := strings.Fields(line); len(f) >= 4 { // "#", address, function+offset, file:line
			function, _, _ := strings.Cut(f[2], "+0x")
			fmt.Fprintf(&b, "%s\n\t%s\n", function, strings.Join(f[3:], " "))
		}
	}
	return b.String()
}

// Of returns the stacks of h's goroutines.
func (s Stacks) Of(h *Host) string { return capStack(strings.Join(s[strconv.Quote(h.id)], "\n")) }

func capStack(s string) string {
	if len(s) <= maxStack {
		return s
	}
	return strings.ToValidUTF8(s[:maxStack], "") + "\n(cut short)"
}

// CheckName refuses a name that could not be shown as it is.
func CheckName(name string) error {
	if strings.TrimSpace(name) == "" {
		return fmt.Errorf("the name %q is empty", name)
	}
	if strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsGraphic(r) || r == unicode.ReplacementChar }) {
		return fmt.Errorf("the name %q has a character that cannot be printed", name)
	}
	return nil
}
