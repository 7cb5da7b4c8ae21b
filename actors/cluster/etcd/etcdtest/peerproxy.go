//go:build !js

package etcdtest

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
)

// A peerProxy forwards the requests of etcd's other members to one member, so that a test
// can cut that member off.
type peerProxy struct {
	*httptest.Server
	url       string
	transport http.Transport

	mu         sync.Mutex
	connected  context.Context // ends when the member is cut off
	disconnect context.CancelFunc
}

// startPeerProxies starts a proxy for each member, given the addresses at which the
// members listen for peers.
func startPeerProxies(addresses []string) []*peerProxy {
	proxies := make([]*peerProxy, len(addresses))
	for i, address := range addresses {
		p := new(peerProxy)
		p.cutOff(false)
		forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
		forward.Transport, forward.FlushInterval, forward.ErrorLog = &p.transport, -1, log.New(io.Discard, "", 0)
		p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			// The request ends if its receiver or its sender is cut off. The sender names itself in
			// the header X-PeerURLs.
			for _, end := range proxies {
				if end == p || end.url == r.Header.Get("X-PeerURLs") {
					defer context.AfterFunc(end.untilCutOff(), cancel)()
				}
			}
			forward.ServeHTTP(w, r.WithContext(ctx))
		}))
		p.url, proxies[i] = "http://"+p.Listener.Addr().String(), p
	}
	for _, p := range proxies {
		p.Start()
	}
	return proxies
}

// untilCutOff returns a context that ends when the member is cut off.
func (p *peerProxy) untilCutOff() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.connected
}

func (p *peerProxy) cutOff(cut bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.connected == nil || p.connected.Err() != nil {
		p.connected, p.disconnect = context.WithCancel(context.Background())
	}
	if cut {
		p.disconnect()
	}
}

func (p *peerProxy) close() {
	p.cutOff(true)
	p.Close()
	p.transport.CloseIdleConnections()
}
