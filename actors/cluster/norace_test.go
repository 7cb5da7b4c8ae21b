//go:build !race

package cluster_test

const delegated = false
