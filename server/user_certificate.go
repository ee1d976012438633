package server

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/server/admin"
)

const (
	// A renewal writes two files, so trouble counts only when two looks in a row have found it.
	certificateLookEvery = time.Second
	// remindEvery spaces the log's warnings of the same trouble.
	remindEvery = time.Hour
)

// CertificateTrouble is as it was at the last look, since a disk that hangs must not hold up an answer.
func (s *surroundings) CertificateTrouble() string {
	if trouble := s.certificateTrouble.Load(); trouble != nil {
		return *trouble
	}
	return ""
}

// watchUserCertificate looks at the files of --tls-cert whether or not anybody connects.
func (s *Server) watchUserCertificate() {
	if s.userCertificate == nil {
		return
	}
	var previous, logged string
	var loggedAt time.Time
	s.every(certificateLookEvery, func() {
		trouble := s.userCertificate.Trouble(s.now())
		if trouble != previous {
			previous = trouble
			return
		}
		s.certificateTrouble.Store(&trouble)
		switch {
		case trouble != "" && (trouble != logged || time.Since(loggedAt) > remindEvery):
			s.logger.Warn("--tls-cert needs attention", zap.String("trouble", "it "+trouble))
			loggedAt = time.Now()
		case trouble == "" && logged != "":
			s.logger.Info("--tls-cert is good again")
		}
		logged = trouble
	})
	if !s.isNode() {
		s.reportUserCertificate()
	}
}

// reportUserCertificate keeps a node told of a proxy's trouble, for status.
func (s *Server) reportUserCertificate() {
	var reported string
	var reportedAt time.Time
	s.every(certificateLookEvery, func() {
		trouble := (*surroundings)(s).CertificateTrouble()
		if trouble == reported && (trouble == "" || time.Since(reportedAt) < admin.ReportEvery) {
			return
		}
		ctx, cancel := context.WithTimeout(s.life, admin.ReportEvery)
		defer cancel()
		// A report that is lost is repeated, or else expires.
		_ = s.desk.ReportCertificate(ctx, trouble)
		reported, reportedAt = trouble, time.Now()
	})
}
