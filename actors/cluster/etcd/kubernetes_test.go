//go:build unix

package etcd_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/etcd"
	"github.com/curtain/curtain/actors/cluster/etcd/etcdtest"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
)

// newNode reads its certificate at each handshake, so a renewal needs no restart.
func newNode(config clientv3.Config, certs string) (*cluster.Node, error) {
	authority, err := os.ReadFile(filepath.Join(certs, "ca.crt"))
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authority) {
		return nil, errors.Join(errors.New("ca.crt has no certificate"), err)
	}
	load := func() (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(filepath.Join(certs, "tls.crt"), filepath.Join(certs, "tls.key"))
		return &pair, err
	}
	return cluster.New("shop", etcd.Provider(config),
		cluster.Listen(os.Getenv("CLUSTER_LISTEN")),
		cluster.Advertise(os.Getenv("CLUSTER_ADVERTISE")),
		cluster.MutualTLS(&tls.Config{
			RootCAs:              roots,
			GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return load() },
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return load() },
		})), nil
}

func TestTheManualsNodesMeetWithTheCertificatesInAFolder(t *testing.T) {
	testenv.Program(t, "etcd")
	server, err := etcdtest.Start(t.Context())
	check.NoError(t, err)
	t.Cleanup(server.Close)
	certs, pair := t.TempDir(), testenv.SelfSigned(t).Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	check.NoError(t, err)
	certificate := &pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}
	for name, block := range map[string]*pem.Block{"ca.crt": certificate, "tls.crt": certificate, "tls.key": {Type: "PRIVATE KEY", Bytes: key}} {
		check.NoError(t, os.WriteFile(filepath.Join(certs, name), pem.EncodeToMemory(block), 0o600))
	}

	var last runningNode
	for _, address := range testenv.FreeAddrs(t, 2) {
		t.Setenv("CLUSTER_LISTEN", address)
		t.Setenv("CLUSTER_ADVERTISE", address)
		node, err := newNode(server.Config(), certs)
		check.NoError(t, err)
		last = runningNode{t: t, node: node, counters: hostCounters(node, address)}
		check.NoError(t, startNode(t, node))
	}
	members := last.node.Members()
	if len(members) != 2 {
		t.Fatalf("the members are %v", members)
	}
	for _, member := range members {
		last.keyOn(member.Address) // fails unless the member answers
	}
}
