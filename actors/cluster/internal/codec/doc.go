// Package codec turns messages into bytes and back: protobuf messages as they
// are, and anything else as JSON. It refuses what would not arrive as it was sent.
package codec
