// Package schedule runs work at an interval, in step with pauses and stops.
package schedule
