// Package grpcserver runs a gRPC server as a component that drains.
//
// Start binds the address. Stop sends GOAWAY and waits for the calls under way,
// which keep live contexts; a stream learns of the drain from [Draining]. At
// the deadline what is left is cut, and the error names its methods.
//
// The standard health service follows the runtime: SERVING while it is ready
// for traffic, and NOT_SERVING from the moment a shutdown begins. Its callers
// count as probes for the drain delay of package health.
//
// A call's context belongs to the server's component, so a handler can pause
// or close the runtime without waiting for itself.
package grpcserver
