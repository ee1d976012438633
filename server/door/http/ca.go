package httpdoor

import (
	"net/http"

	"github.com/ramify-mq/ramify/server/door"
)

// CAPath gives the certificate of the cluster's CA to anybody. A client checks it against the fingerprint in its token.
const CAPath = Path + "ca"

// CA is the handler of CAPath. It needs no Gateway, since a main port serves it too. certificate returns PEM, or why there is none yet.
func CA(origins []string, certificate func() ([]byte, error)) http.Handler {
	config := &Config{Origins: origins, Limits: DefaultLimits}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		x := &exchange{config: config, w: w, r: r}
		if x.answerBrowser() {
			return
		}
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", http.MethodGet)
			x.fail(door.Refuse(codeWrongMethod, "this route takes GET"))
			return
		}
		pem, err := certificate()
		if err != nil {
			x.fail(err)
			return
		}
		w.Header().Set("Content-Type", "application/x-pem-file")
		_ = x.write(pem)
	})
}
