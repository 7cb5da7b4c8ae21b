// Package jobcontrol pauses a runtime on signals: Ctrl-Z and fg, or any pair.
package jobcontrol
