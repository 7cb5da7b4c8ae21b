package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
)

// A Config is what both ends of a stream have in common.
type Config struct {
	Cluster string
	TLS     *tls.Config // nil for none
	Dial    func(ctx context.Context, address string) (net.Conn, error)
	TTL     time.Duration // the scale of the transport's own waits
}

func (c *Config) credentials() credentials.TransportCredentials {
	if c.TLS == nil {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(c.TLS)
}

// A connection that has been silent for pingAfter is pinged, and is closed if
// the ping gets no answer in as long again. gRPC allows no shorter time.
const pingAfter = 10 * time.Second

// open connects to a node, and returns once the node has accepted the stream.
// The stream ends with ctx.
func (c *Config) open(ctx context.Context, address string, headers ...string) (grpc.ClientStream, *grpc.ClientConn, error) {
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(c.credentials()),
		grpc.WithContextDialer(c.Dial),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingAfter}),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window),
		grpc.WithDisableRetry(),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(batchCodec{}), grpc.MaxCallRecvMsgSize(maxBatch)))
	if err != nil {
		return nil, nil, err
	}
	ctx = metadata.NewOutgoingContext(ctx, metadata.Pairs(append(headers, clusterHeader, c.Cluster)...))
	s, err := conn.NewStream(ctx, &callsStream, method)
	if err == nil {
		if accepted, _ := s.Header(); accepted == nil { // Recv has the reason
			err = receive(s, func(*reader) error { return errMalformed })
		}
	}
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return s, conn, nil
}

// Reach checks that the node at an address can be called. If back is not empty,
// that node first checks the same of back.
func (c *Config) Reach(ctx context.Context, address, back string) error {
	ctx, cancel := context.WithTimeout(ctx, c.TTL)
	defer cancel()
	_, conn, err := c.open(ctx, address, callbackHeader, back)
	if err != nil {
		return fmt.Errorf("reach %s: %w", address, err)
	}
	return conn.Close()
}
