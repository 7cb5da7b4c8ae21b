// Package waterfall prints the trace of each operation as text, for when there
// is no collector: a bar for each span, and the component that held up each phase.
package waterfall
