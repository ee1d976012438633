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
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// ReportEvery is how often a proxy repeats the trouble with its --tls-cert. A node forgets a report after three such periods.
	ReportEvery = 5 * time.Second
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
	mu     sync.Mutex
	byName map[string]datedReport
}

type datedReport struct {
	certificateReport
	at time.Time
}

func (r *proxyReports) add(report certificateReport) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byName == nil {
		r.byName = map[string]datedReport{}
	}
	r.forgetOld()
	delete(r.byName, report.Name)
	if report.Trouble != "" && len(r.byName) < maxReports {
		r.byName[report.Name] = datedReport{report, time.Now()}
	}
}

func (r *proxyReports) forgetOld() {
	maps.DeleteFunc(r.byName, func(_ string, report datedReport) bool { return time.Since(report.at) > 3*ReportEvery })
}

func (r *proxyReports) all() (reports []certificateReport) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forgetOld()
	for _, report := range r.byName {
		reports = append(reports, report.certificateReport)
	}
	return reports
}

// ReportCertificate tells a node what is wrong with this proxy's --tls-cert, or with "" that nothing is.
func (d *Desk) ReportCertificate(ctx context.Context, trouble string) error {
	_, err := Ask[struct{}](ctx, d.upward, methodReportCertificate, certificateReport{d.Self.Name, trouble})
	return err
}

func (d *Desk) takeReport(_ context.Context, report certificateReport) (struct{}, error) {
	if err := model.CheckName("proxy", report.Name); err != nil {
		return struct{}{}, err
	}
	report.Trouble = fmt.Sprintf("%.*s", maxTroubleRunes, report.Trouble)
	d.reports.add(report)
	return struct{}{}, nil
}

func (d *Desk) certificatesHere() certificatesAnswer {
	return certificatesAnswer{Own: d.Host.CertificateTrouble(), Proxies: d.reports.all()}
}

// certificateWarnings asks every node. One that does not answer, or is of an earlier release, is left out.
func (d *Desk) certificateWarnings(ctx context.Context, view *model.View) (warnings []client.Warning) {
	answers := make([]certificatesAnswer, len(view.Nodes))
	var asking sync.WaitGroup
	for i, node := range view.Nodes {
		asking.Go(func() {
			if body, err := d.callNode(ctx, node.ID, wire.Call{Method: methodCertificates}); err == nil {
				wire.DecodeRecord(wire.NewDecoder(body), &answers[i])
			}
		})
	}
	asking.Wait()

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
