//go:build !js

// Package etcd keeps a cluster's membership in etcd, by way of Proto.Actor's
// provider. It is a package of its own so that a program with another provider
// links no etcd client.
package etcd
