package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/process"
)

const (
	// reportEvery is how often a proxy repeats the trouble with its --tls-cert. A node forgets a report after three such periods.
	reportEvery = 5 * time.Second
	// maxReports bounds the proxies whose trouble one node keeps.
	maxReports = 100
	// maxTroubleRunes bounds the text of one.
	maxTroubleRunes = 1000
)

// certificateReport says what is wrong with the --tls-cert of a node or proxy. Trouble is empty once it is mended.
// As a request it is JSON, which is all that the frame of a call can carry.
type certificateReport struct {
	Name    string `json:"name" msgpack:"name"`
	Trouble string `json:"trouble" msgpack:"trouble"`
}

// certificatesAnswer has a node's own trouble, and that of the proxies which have reported to it.
type certificatesAnswer struct {
	Own     string              `msgpack:"own"`
	Proxies []certificateReport `msgpack:"proxies"`
}

// proxyReports is what proxies have lately told a node. They report by themselves, so that status never waits for a proxy.
type proxyReports struct {
	mu   sync.Mutex
	list []datedReport
}

type datedReport struct {
	certificateReport
	at time.Time
}

func (d datedReport) isOld() bool { return time.Since(d.at) > 3*reportEvery }

func (r *proxyReports) add(report certificateReport) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list = slices.DeleteFunc(r.list, func(d datedReport) bool { return d.isOld() || d.Name == report.Name })
	if report.Trouble != "" && len(r.list) < maxReports {
		r.list = append(r.list, datedReport{report, time.Now()})
	}
}

func (r *proxyReports) all() (reports []certificateReport) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list = slices.DeleteFunc(r.list, datedReport.isOld)
	for _, report := range r.list {
		reports = append(reports, report.certificateReport)
	}
	return reports
}

// ReportCertificate starts to keep a node told of what is wrong with this proxy's --tls-cert, for status.
func (s *healthService) ReportCertificate() {
	var reported string
	var reportedAt time.Time
	s.proc.Every(time.Second, func() {
		trouble := s.CertificateTrouble()
		if trouble == reported && (trouble == "" || time.Since(reportedAt) < reportEvery) {
			return
		}
		ctx, cancel := context.WithTimeout(s.proc.Context(), reportEvery)
		defer cancel()
		// A report that is lost is repeated, or else expires.
		_ = rpc.Tell(ctx, s.Calls.Upward, methodReportCertificate, certificateReport{s.proc.Self.Name, trouble})
		reported, reportedAt = trouble, time.Now()
	})
}

func (s *healthService) takeReport(_ context.Context, report certificateReport) (struct{}, error) {
	if err := model.CheckName("proxy", report.Name); err != nil {
		return struct{}{}, err
	}
	report.Trouble = fmt.Sprintf("%.*s", maxTroubleRunes, report.Trouble)
	s.reports.add(report)
	return struct{}{}, nil
}

func (s *healthService) certificatesHere() certificatesAnswer {
	return certificatesAnswer{Own: s.CertificateTrouble(), Proxies: s.reports.all()}
}

// certificateWarnings asks every node. One that does not answer, or is of an earlier release, is left out.
func (s *healthService) certificateWarnings(ctx context.Context, view *model.View) (warnings []client.Warning) {
	answers := process.Each(view.Nodes, func(node model.Node) (answer certificatesAnswer) {
		if body, err := s.Calls.Node(node.ID)(ctx, wire.Call{Method: methodCertificates}); err == nil {
			wire.DecodeRecord(wire.NewDecoder(body), &answer)
		}
		return answer
	})
	troubles := map[string]string{}
	for i, answer := range answers {
		if answer.Own != "" {
			troubles["node "+view.Nodes[i].Name] = answer.Own
		}
		for _, report := range answer.Proxies {
			troubles["proxy "+report.Name] = report.Trouble
		}
	}
	for _, server := range slices.Sorted(maps.Keys(troubles)) {
		warnings = append(warnings, client.Warning{Kind: client.WarnBadCertificate, Detail: "the --tls-cert of " + server + " " + troubles[server],
			Remedy: "put a valid certificate and its key in the files of --tls-cert and --tls-key; that needs no restart"})
	}
	return warnings
}
