package admin

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheReportsOfProxiesAreBoundedAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports proxyReports
		for n := range 2 * maxReports {
			reports.add(certificateReport{fmt.Sprint("proxy-", n), "expired"})
		}
		if kept := len(reports.all()); kept != maxReports {
			t.Errorf("%d reports are kept", kept)
		}
		time.Sleep(2 * reportEvery)
		reports.add(certificateReport{"proxy-0", "expired"})
		time.Sleep(2 * reportEvery)
		if kept := reports.all(); len(kept) != 1 || kept[0].Name != "proxy-0" {
			t.Errorf("only proxy-0 has repeated its report, and %v are kept", kept)
		}
	})
}
