package server

import (
	"crypto/ed25519"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server/admin"
)

// renewEvery is how often a proxy looks at its certificate, which it renews when that is not valid or half its life is over.
// One that was cut off or suspended until it expired can accept no link before its next look.
const renewEvery = time.Second

func (s *Server) keepCertified(certify func() ([]byte, error)) {
	var complained time.Time
	s.every(renewEvery, func() {
		if !s.identity.RenewalDue() {
			return
		}
		certificate, err := certify()
		if err == nil {
			err = s.identity.Renew(certificate)
		}
		if err != nil && time.Since(complained) > time.Hour {
			complained = time.Now()
			s.logger.Warn("the certificate was not renewed; trying again", zap.Error(err))
		}
	})
}

// assume takes on the node's identity. A node holds the authority, so it certifies itself at each start.
func (s *Server) assume(record *nodeRecord, certificateLifetime time.Duration) error {
	authority, err := auth.UnmarshalAuthority(record.Authority)
	if err != nil {
		return err
	}
	authority = authority.WithLifetime(certificateLifetime)
	s.self.ID, s.self.Name, s.self.HTTP = record.ID, s.config.Name, s.httpURL()
	member := auth.Member{Role: auth.RoleNode, Name: s.self.Name, Node: uint32(s.self.ID), Founding: uint64(record.Founding)}
	certificate, err := authority.Certify(member, record.publicKey(), s.now())
	if err != nil {
		return err
	}
	if s.identity, err = auth.NewIdentity(authority.Trust(), ed25519.NewKeyFromSeed(record.Key), certificate); err != nil {
		return err
	}
	s.identity.UseClock(s.now)
	s.desk = &admin.Desk{Host: (*surroundings)(s), Trust: authority.Trust(), Authority: authority, Self: s.self}
	return nil
}
