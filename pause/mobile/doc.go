// Package mobile lets an Android or iOS app drive a runtime from its lifecycle
// callbacks. Export a function that returns an [*App] from a package of your
// own, and give both packages to "gomobile bind".
package mobile
