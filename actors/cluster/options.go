package cluster

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"

	"google.golang.org/grpc/grpclog"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster/internal/wire"
)

// An Option shapes a node.
type Option func(*settings) error

type settings struct {
	wire.Config
	listen    string
	sentinels []error
}

func defaults(name string) settings {
	return settings{listen: "127.0.0.1:0", sentinels: []error{actors.ErrFull, actors.ErrDeadlock, ErrTooLarge}, Config: wire.Config{
		Cluster:    name,
		GRPCLogger: grpclog.NewLoggerV2(io.Discard, io.Discard, os.Stderr),
	}}
}

// Listen sets the node's host and port. The default is a free port on
// loopback. Any other host needs [MutualTLS].
func Listen(address string) Option {
	return func(s *settings) error {
		s.listen = address
		return nil
	}
}

// Advertise sets the host and port at which peers find the node, if that is
// not where it listens.
func Advertise(address string) Option {
	return func(s *settings) error {
		host, port, _ := net.SplitHostPort(address)
		number, _ := strconv.ParseUint(port, 10, 16)
		if s.Advertise = net.JoinHostPort(host, strconv.FormatUint(number, 10)); host == "" || number == 0 || s.Advertise != address {
			return fmt.Errorf("the address to advertise must be a host and a port, not %q", address)
		}
		return nil
	}
}

// MutualTLS has nodes prove themselves to each other. config needs a
// certificate that is good for both ends, and RootCAs. Every client must show
// a certificate that ClientCAs, or else RootCAs, vouch for.
func MutualTLS(config *tls.Config) Option {
	return func(s *settings) error {
		switch {
		case config == nil || len(config.Certificates) == 0 && (config.GetCertificate == nil || config.GetClientCertificate == nil):
			return errors.New("mutual TLS needs a certificate")
		case config.RootCAs == nil:
			return errors.New("mutual TLS needs RootCAs, or it would trust every public authority")
		case config.InsecureSkipVerify || config.GetConfigForClient != nil:
			return errors.New("mutual TLS cannot be had with InsecureSkipVerify or GetConfigForClient")
		}
		s.TLS = config.Clone()
		s.TLS.ClientAuth, s.TLS.ClientCAs = tls.RequireAndVerifyClientCert, cmp.Or(config.ClientCAs, config.RootCAs)
		return nil
	}
}

// Errors names the errors that [errors.Is] is still to find when an actor's
// error has travelled. They are known by their text. Those of a full mailbox, a
// deadlock and [ErrTooLarge] need no naming; any other arrives as text alone.
func Errors(sentinels ...error) Option {
	return func(s *settings) error {
		if slices.Contains(sentinels, nil) {
			return errors.New("one of the Errors is nil")
		}
		s.sentinels = append(s.sentinels, sentinels...)
		return nil
	}
}

// GRPCLogger is for a program that sets gRPC's global logger. Proto.Actor
// replaces that at each join, and the node then installs this one. The default
// writes errors to standard error, as gRPC's does.
func GRPCLogger(logger grpclog.LoggerV2) Option {
	return func(s *settings) error {
		if s.GRPCLogger = logger; logger == nil {
			return errors.New("the GRPCLogger is nil")
		}
		return nil
	}
}

// resolve settles where to listen, so that what is checked is what is bound.
func (s *settings) resolve() (config wire.Config, err error) {
	config = s.Config
	switch config.Listen, err = net.ResolveTCPAddr("tcp", s.listen); {
	case err != nil:
		err = fmt.Errorf("listen on %q: %w", s.listen, err)
	case !config.Listen.IP.IsLoopback() && s.TLS == nil:
		err = fmt.Errorf("refusing to listen on %q, beyond loopback, without MutualTLS", s.listen)
	case (config.Listen.IP == nil || config.Listen.IP.IsUnspecified()) && s.Advertise == "":
		err = fmt.Errorf("peers cannot find a node at %q: it needs Advertise", s.listen)
	case config.Listen.Port == 0 && s.Advertise != "":
		err = fmt.Errorf("to advertise %q, the node needs a port of its own to Listen on", s.Advertise)
	}
	return config, err
}
