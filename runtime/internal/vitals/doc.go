// Package vitals decides whether a runtime has started, is alive and is ready,
// so that the HTTP probes, gRPC's health service and systemd's watchdog agree.
package vitals
