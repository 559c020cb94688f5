// Package certs sets up crypto/tls for tests and benchmarks.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const serverName = "server.test"

// Configs returns both ends, with the defaults of crypto/tls. They trust one new
// self-signed P-256 certificate, which is the least work that TLS can be given.
// If mutual, the client shows it too. If resume, the client keeps a session.
func Configs(tb testing.TB, mutual, resume bool) (client, server *tls.Config) {
	cert := certificate(tb)
	roots := x509.NewCertPool()
	roots.AddCert(cert.Leaf)
	client = &tls.Config{RootCAs: roots, ServerName: serverName}
	server = &tls.Config{Certificates: []tls.Certificate{cert}}
	if mutual {
		client.Certificates = server.Certificates
		server.ClientAuth, server.ClientCAs = tls.RequireAndVerifyClientCert, roots
	}
	if resume {
		client.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	}
	return client, server
}

func certificate(tb testing.TB) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(tb, err)
	template := &x509.Certificate{DNSNames: []string{serverName}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(tb, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(tb, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}
