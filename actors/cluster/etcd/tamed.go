//go:build !js

package etcd

import (
	"context"
	"runtime"
	"slices"

	protoetcd "github.com/asynkron/protoactor-go/cluster/clusterproviders/etcd"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// tamed is the etcd client as Proto.Actor's provider sees it. That provider
// has no options for what is put right here, and its own Shutdown races with
// its three goroutines and leaves one behind. So Shutdown is never called, and
// each goroutine is ended when it calls in with nothing more to do.
type tamed struct {
	clientv3.KV
	clientv3.Lease
	clientv3.Watcher
	*membership

	key     string
	members *clientv3.GetResponse
	listed  bool
	watched bool
}

func (m *membership) tamedClient() *clientv3.Client {
	t := &tamed{KV: m.client.KV, Lease: m.client.Lease, Watcher: m.client.Watcher, membership: m}
	return &clientv3.Client{KV: t, Lease: t, Watcher: t}
}

// Close settles which of the embedded two is meant. The provider calls neither.
func (*tamed) Close() error { return nil }

// Grant grants one lease. The provider's renewing goroutine asks for another
// whenever it has none, and would so bring an evicted node back unawares.
func (t *tamed) Grant(_ context.Context, ttl int64) (*clientv3.LeaseGrantResponse, error) {
	if t.lease != clientv3.NoLease {
		runtime.Goexit()
	}
	granted, err := t.Lease.Grant(t.ctx, ttl)
	if err == nil {
		t.lease = granted.ID
	}
	return granted, err
}

// Put registers, and lists the members in the same transaction: of any two
// nodes, the later one sees the earlier.
func (t *tamed) Put(_ context.Context, key, value string, opts ...clientv3.OpOption) (*clientv3.PutResponse, error) {
	list := clientv3.OpGet(t.base()+"/", clientv3.WithPrefix())
	done, err := t.Txn(t.ctx).Then(clientv3.OpPut(key, value, opts...), list).Commit()
	if err != nil {
		return nil, err
	}
	t.key, t.members = key, (*clientv3.GetResponse)(done.Responses[1].GetResponseRange())
	t.members.Header = done.Header
	return (*clientv3.PutResponse)(done.Responses[0].GetResponsePut()), nil
}

// Get gives that list once. The provider asks again at each change, on every
// node, only to elect a leader that we do not use; a blank entry settles that.
func (t *tamed) Get(context.Context, string, ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	if t.listed {
		return &clientv3.GetResponse{Kvs: []*mvccpb.KeyValue{{Value: []byte("{}")}}}, nil
	}
	t.listed = true
	return t.members, nil
}

// Watch begins where the list ended, where the provider would miss what
// happens in between. The provider also overlooks the deletion of its own key;
// at that, or when changes may have been missed, the node is told that it is
// no longer a member.
func (t *tamed) Watch(_ context.Context, prefix string, opts ...clientv3.OpOption) clientv3.WatchChan {
	if t.watched {
		t.cluster.MemberList.UpdateClusterTopology(nil)
		runtime.Goexit()
	}
	t.watched = true
	changes := make(chan clientv3.WatchResponse)
	go func() {
		defer close(changes)
		<-t.started
		for change := range t.Watcher.Watch(t.ctx, prefix, append(opts, clientv3.WithRev(t.members.Header.Revision+1))...) {
			if change.Err() != nil || slices.ContainsFunc(change.Events, t.evicts) {
				return
			}
			changes <- change
		}
	}()
	return changes
}

func (t *tamed) evicts(e *clientv3.Event) bool {
	return e.Type == clientv3.EventTypeDelete && string(e.Kv.Key) == t.key
}

// noRoles ends the goroutine that would wait for ever to announce roles.
type noRoles struct{}

func (noRoles) OnRoleChanged(protoetcd.RoleType) { runtime.Goexit() }
