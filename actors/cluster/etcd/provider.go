//go:build !js

package etcd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	protocluster "github.com/asynkron/protoactor-go/cluster"
	protoetcd "github.com/asynkron/protoactor-go/cluster/clusterproviders/etcd"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// An Option changes a provider's defaults.
type Option func(*settings)

type settings struct{ ttl time.Duration }

// TTL sets how long a silent node stays a member: whole seconds, two or more,
// and three by default. A longer one rides out longer stalls of a node or of
// etcd, and leaves a dead node's keys unserved for longer.
func TTL(d time.Duration) Option { return func(s *settings) { s.ttl = d } }

// Provider returns a provider for cluster.New. Each membership opens a client
// of its own from config, and has one key beneath /curtain/.
func Provider(config clientv3.Config, opts ...Option) func(context.Context) (protocluster.ClusterProvider, error) {
	s := settings{ttl: 3 * time.Second}
	for _, opt := range opts {
		if opt != nil {
			opt(&s)
		}
	}
	if config.Logger == nil && config.LogConfig == nil {
		config.Logger = zap.NewNop() // the node reports what matters
	}
	return func(ctx context.Context) (protocluster.ClusterProvider, error) {
		if s.ttl < 2*time.Second || s.ttl%time.Second != 0 {
			return nil, fmt.Errorf("etcd: the TTL must be whole seconds, two or more, not %v", s.ttl)
		}
		m := &membership{config: config, ttl: s.ttl, started: make(chan struct{})}
		m.ctx, m.end = context.WithCancel(ctx)
		m.config.Context = m.ctx
		return m, nil
	}
}

// A membership is one registration, under one lease that is never replaced.
type membership struct {
	config clientv3.Config
	ttl    time.Duration
	ctx    context.Context
	end    context.CancelFunc

	cluster *protocluster.Cluster
	client  *clientv3.Client
	lease   clientv3.LeaseID
	started chan struct{}
}

func (m *membership) StartMember(c *protocluster.Cluster) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("etcd at %s: %w", strings.Join(m.config.Endpoints, ", "), err)
		}
	}()
	if m.client, err = clientv3.New(m.config); err != nil {
		return err
	}
	m.cluster = c
	provider, err := protoetcd.NewWithConfig(m.base(), m.config,
		protoetcd.WithEtcdClient(m.tamedClient()),
		protoetcd.WithKeepAliveTTL(m.ttl),
		protoetcd.WithRoleChangedListener(noRoles{}))
	if err != nil {
		return err
	}
	defer close(m.started)
	return provider.StartMember(c)
}

// base has the cluster's name in it, because the provider watches by prefix,
// and under one base "shop" would take in "shop2".
func (m *membership) base() string { return "/curtain/" + m.cluster.Config.Name }

func (*membership) StartClient(*protocluster.Cluster) error {
	return errors.New("etcd: this provider registers members only")
}

func (m *membership) TTL() time.Duration { return m.ttl }

func (m *membership) Renew(ctx context.Context) error {
	_, err := m.client.KeepAliveOnce(ctx, m.lease)
	return err
}

// Shutdown gives up the lease if graceful, and otherwise lets it run out.
func (m *membership) Shutdown(graceful bool) (err error) {
	if graceful && m.lease != clientv3.NoLease {
		_, err = m.client.Revoke(m.ctx, m.lease)
	}
	m.end()
	if m.client != nil {
		_ = m.client.Close() // it reports only that its context has ended
	}
	return err
}
