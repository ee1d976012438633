package memnet

import (
	"crypto/tls"
	"crypto/x509"
)

// handshake shows each end the other's certificates, and lets its configuration judge them as TLS would.
// It leaves out the key exchange, which is most of the cost and can tell a test nothing.
func handshake(client, server *tls.Config) (ofServer, ofClient tls.ConnectionState, err error) {
	if server, err = server.GetConfigForClient(&tls.ClientHelloInfo{}); err != nil {
		return ofServer, ofClient, err
	}
	if ofServer, err = shown(server.GetCertificate(&tls.ClientHelloInfo{})); err != nil {
		return ofServer, ofClient, err
	}
	if err = client.VerifyConnection(ofServer); err != nil {
		return ofServer, ofClient, err
	}
	if ofClient, err = shown(client.GetClientCertificate(&tls.CertificateRequestInfo{})); err != nil {
		return ofServer, ofClient, err
	}
	if chain := ofClient.PeerCertificates; len(chain) > 0 {
		options := x509.VerifyOptions{Roots: server.ClientCAs, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, CurrentTime: server.Time()}
		if _, err = chain[0].Verify(options); err != nil {
			return ofServer, ofClient, err
		}
	}
	return ofServer, ofClient, server.VerifyConnection(ofClient)
}

func shown(chain *tls.Certificate, err error) (tls.ConnectionState, error) {
	state := tls.ConnectionState{HandshakeComplete: true}
	if err != nil {
		return state, err
	}
	for _, der := range chain.Certificate {
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			return state, err
		}
		state.PeerCertificates = append(state.PeerCertificates, certificate)
	}
	return state, nil
}
