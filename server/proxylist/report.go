package proxylist

import (
	"slices"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// These bound one report. What is beyond them is cut off.
const (
	maxParents      = 16
	maxTextBytes    = 127
	maxTroubleBytes = 500
)

// Place is what a proxy is called and where it runs. A proxy that is restarted usually comes back to the same place.
type Place struct {
	Name string `msgpack:"name"`
	Host string `msgpack:"host"`
	Addr string `msgpack:"addr"`
}

// Report is what a proxy says of itself.
type Report struct {
	// ID is new at each start.
	ID    wire.ProxyID `msgpack:"id"`
	Place Place        `msgpack:"place"`
	// Uptime says when the proxy started, and which of two reports is the later, without trusting any host's date.
	Uptime time.Duration `msgpack:"uptime_ns"`
	// Stopped is set once it has begun to stop gracefully.
	Stopped     bool     `msgpack:"stopped"`
	Version     string   `msgpack:"version"`
	Parents     []string `msgpack:"parents"`
	Connections int      `msgpack:"connections"`
	// CertificateTrouble says what is wrong with its --tls-cert, or is empty.
	CertificateTrouble string `msgpack:"certificate_trouble"`
}

// Check refuses a report that no proxy would make.
func (r Report) Check() error {
	if r.Uptime < 0 || r.Connections < 0 {
		return model.Errorf(model.CodeInvalid, "a proxy's report has a negative number")
	}
	return model.CheckName("proxy", r.Place.Name)
}

// Trimmed returns the report within its bounds.
func (r Report) Trimmed() Report {
	r.Place = Place{plain(r.Place.Name), plain(r.Place.Host), plain(r.Place.Addr)}
	r.Version = plain(r.Version)
	r.CertificateTrouble = cut(r.CertificateTrouble, maxTroubleBytes)
	r.Parents = slices.Clone(r.Parents[:min(len(r.Parents), maxParents)])
	for i, name := range r.Parents {
		r.Parents[i] = plain(name)
	}
	return r
}

// cut returns a copy of the start of a text, so that a long one is not kept in memory for its sake.
func cut(text string, bytes int) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), bytes)], ""))
}

// plain cuts a name, an address or a version. It drops the characters that none of those has, and that would grow in JSON.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.ContainsRune(`"\<>&`, r) {
			return -1
		}
		return r
	}, cut(text, maxTextBytes))
}
