// Package pause says who is paused, and why.
//
// A [Hold] is one reason to be paused: in the background, offline, not the
// leader. A component runs only while none covers it. The packages beneath
// this one set and lift holds: idle after a quiet time, jobcontrol on signals,
// and mobile for a host app. Package schedule is periodic work that pauses well.
package pause
