// Package tracing turns a runtime's events into OpenTelemetry spans: one trace
// for each operation, with a span for each phase and beneath it one for each
// component. A runtime sets it up by itself. It uses only the OpenTelemetry API;
// the packages beneath it export spans, print them and record metrics.
package tracing
