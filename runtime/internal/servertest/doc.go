// Package servertest has the helpers that the tests of the servers, the probes and the live view share.
package servertest
