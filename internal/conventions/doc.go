// Package conventions has the tests that keep the repository in shape: imports
// point one way, and the docs quote only code that compiles.
package conventions
