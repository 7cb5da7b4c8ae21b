// Package inspect shows a live runtime over HTTP, as a page and as JSON.
//
// It has the phases, components and actors with their states and messages, the
// holds, the order and worst-case time of a shutdown, and the waterfall of the
// running or last operation. It waits for no operation, so it answers while a
// shutdown hangs. It changes nothing and shows no message, but it does show
// names and errors: serve it on a private port, such as that of package health.
package inspect
