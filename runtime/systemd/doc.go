// Package systemd keeps systemd informed of a runtime, for a unit of Type=notify.
//
// It sends READY when the start is over, STOPPING when the close begins, and a
// STATUS line that says whom a slow operation is waiting for. It feeds the
// watchdog for as long as the liveness checks of package health pass. It asks
// for the time that each component is allowed, so that systemd does not kill
// a start or a shutdown that is within its limits.
package systemd
