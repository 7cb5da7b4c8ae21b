// Package porting holds two small programs, one written for fx and one for
// protoactor-go, each beside its port to Curtain. They are its examples, and
// the source of docs/migrating.md.
package porting
