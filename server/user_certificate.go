package server

import (
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/server/web"
)

const (
	// A renewal writes two files, so trouble counts only when two looks in a row have found it.
	certificateLookEvery = time.Second
	// remindEvery spaces the log's warnings of the same trouble.
	remindEvery = time.Hour
)

// loadUserCertificate reads the files of --tls-cert, once for all doors.
func (s *Server) loadUserCertificate() (err error) {
	if s.config.TLSCert == "" || s.userCertificate != nil {
		return nil
	}
	s.userCertificate, err = web.LoadCertificate(s.config.TLSCert, s.config.TLSKey)
	if err != nil {
		return invalid("--tls-cert and --tls-key: %v", err)
	}
	return nil
}

// watchUserCertificate looks at the files of --tls-cert whether or not anybody connects. The function that it returns
// gives the trouble that was last found, since a disk that hangs must not hold up an answer.
func (s *Server) watchUserCertificate() (lastTrouble func() string) {
	if s.userCertificate == nil {
		return func() string { return "" }
	}
	var confirmed atomic.Pointer[string]
	confirmed.Store(new(""))
	var previous string
	var loggedAt time.Time
	s.proc.Every(certificateLookEvery, func() {
		trouble := s.userCertificate.Trouble(s.proc.Now())
		if trouble != previous {
			previous = trouble
			return
		}
		switch logged := *confirmed.Swap(&trouble); {
		case trouble != "" && (trouble != logged || time.Since(loggedAt) > remindEvery):
			s.proc.Logger.Warn("--tls-cert needs attention", zap.String("trouble", "it "+trouble))
			loggedAt = time.Now()
		case trouble == "" && logged != "":
			s.proc.Logger.Info("--tls-cert is good again")
		}
	})
	return func() string { return *confirmed.Load() }
}
