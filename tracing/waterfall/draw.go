package waterfall

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/text/width"
)

const (
	barWidth    = 30
	maxName     = 40 // the most columns for a name and its indent
	maxChildren = 20 // the most rows beneath one span, not counting failures

	red, cyan, reset = "\x1b[31m", "\x1b[36m", "\x1b[0m"
)

// A row is one line of the waterfall. A row with no span counts the spans that were left out.
type row struct {
	name, note string
	span       sdktrace.ReadOnlySpan
}

// draw returns the waterfall of one operation, with the bars lined up after the longest name.
func draw(t tree, root sdktrace.ReadOnlySpan, colour bool) string {
	rows := t.appendRows(nil, root, 0)
	nameWidth := 0
	for _, r := range rows {
		nameWidth = max(nameWidth, columns(r.name))
	}
	var b strings.Builder
	for _, r := range rows {
		line := r.name
		if r.span != nil {
			line += strings.Repeat(" ", nameWidth-columns(r.name)) +
				fmt.Sprintf("  %s %8s  %s", bar(r.span, root, colour), formatDuration(took(r.span)), r.note)
		}
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return b.String()
}

// appendRows appends a row for s, and then the rows of its children in the order in which they
// started.
func (t tree) appendRows(rows []row, s sdktrace.ReadOnlySpan, depth int) []row {
	indent := strings.Repeat("  ", depth)
	children := t[s.SpanContext().SpanID()]
	rows = append(rows, row{clip(indent + printable(s.Name())), printable(note(s, depth)), s})

	shown := slowestAndFailed(children)
	slices.SortStableFunc(shown, func(a, b sdktrace.ReadOnlySpan) int {
		return cmp.Or(a.StartTime().Compare(b.StartTime()), a.EndTime().Compare(b.EndTime()))
	})
	for _, child := range shown {
		rows = t.appendRows(rows, child, depth+1)
	}
	if rest := len(children) - len(shown); rest > 0 {
		rows = append(rows, row{name: fmt.Sprintf("%s  and %d quicker", indent, rest)})
	}
	return rows
}

// slowestAndFailed returns the maxChildren slowest spans, and every other span that failed.
func slowestAndFailed(spans []sdktrace.ReadOnlySpan) (shown []sdktrace.ReadOnlySpan) {
	if len(spans) <= maxChildren {
		return spans
	}
	for i, s := range slices.SortedStableFunc(slices.Values(spans), slowestFirst) {
		if i < maxChildren || failed(s) {
			shown = append(shown, s)
		}
	}
	return shown
}

// note returns the text after a span's bar. An operation's note is its trigger. Any other
// span's note gives its failure, its counts of actors and messages, and who held the span up.
func note(s sdktrace.ReadOnlySpan, depth int) string {
	if depth == 0 {
		return attributeText(s, "curtain.trigger")
	}
	var parts []string
	if failed(s) && depth > 1 {
		parts = append(parts, strings.ToUpper(cmp.Or(attributeText(s, "curtain.outcome"), "error")))
	}
	if n := attributeText(s, "curtain.actors"); n != "" && n != "0" && n != "1" {
		parts = append(parts, n+" actors")
	}
	for _, messages := range []string{"waiting", "handled", "lost"} {
		if n := attributeText(s, attribute.Key("curtain.messages."+messages)); n != "" && n != "0" {
			parts = append(parts, n+" "+messages)
		}
	}
	if culprit := attributeText(s, "curtain.held_up_by"); culprit != "" && culprit != attributeText(s, "curtain.component") {
		parts = append(parts, "held up by "+culprit)
	}
	return strings.Join(parts, ", ")
}

// bar draws where s lies within the time of root. Even the briefest span gets a column.
func bar(s, root sdktrace.ReadOnlySpan, colour bool) string {
	column := func(t time.Time) int {
		return int(0.5 + barWidth*float64(t.Sub(root.StartTime()))/float64(max(took(root), 1)))
	}
	from := min(max(column(s.StartTime()), 0), barWidth-1)
	to := min(max(column(s.EndTime()), from+1), barWidth)
	filled := strings.Repeat("█", to-from)
	if colour && failed(s) {
		filled = red + filled + reset
	} else if colour {
		filled = cyan + filled + reset
	}
	return strings.Repeat("·", from) + filled + strings.Repeat("·", barWidth-to)
}

func took(s sdktrace.ReadOnlySpan) time.Duration  { return s.EndTime().Sub(s.StartTime()) }
func failed(s sdktrace.ReadOnlySpan) bool         { return s.Status().Code == codes.Error }
func slowestFirst(a, b sdktrace.ReadOnlySpan) int { return cmp.Compare(took(b), took(a)) }

// formatDuration rounds d to three digits, but never to a unit above a second.
func formatDuration(d time.Duration) string {
	unit := time.Nanosecond
	for d/unit >= 1000 && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit).String()
}

// printable replaces each character that could move the cursor or start a line.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// clip cuts s to maxName columns, and marks the cut with an ellipsis.
func clip(s string) string {
	if columns(s) <= maxName {
		return s
	}
	runes := []rune(s)
	runes = runes[:min(len(runes), maxName)]
	for columns(string(runes)) >= maxName {
		runes = runes[:len(runes)-1]
	}
	return string(runes) + "…"
}

// columns returns how wide s is on a terminal.
func columns(s string) (n int) {
	for _, r := range s {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me): // a combining mark takes no column
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}
