package httpdoor

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/ramify-mq/ramify/server/door"
)

const anyOrigin = "*"

// CheckOrigin refuses what no browser would send as its origin.
func CheckOrigin(origin string) error {
	if origin == anyOrigin {
		return nil
	}
	parsed, err := url.Parse(origin)
	if err != nil || parsed.Host == "" || strings.Contains(origin, anyOrigin) || !strings.EqualFold(origin, parsed.Scheme+"://"+parsed.Host) {
		return fmt.Errorf("%.200q is not an origin: write a scheme and a host with no path, such as https://shop.example, or * for any", origin)
	}
	if scheme, port := parsed.Scheme, parsed.Port(); scheme == "http" && port == "80" || scheme == "https" && port == "443" {
		return fmt.Errorf("browsers leave the usual port out of an origin: write %.200q without it", origin)
	}
	return nil
}

// answerBrowser lets a page from an allowed origin read the answer, and reports whether it has answered the request itself.
// No cookie counts here, so a page can do only what its own token allows. CAPath needs no token, so it is refused to other pages.
func (x *exchange) answerBrowser() (answered bool) {
	w, r := x.w, x.r
	origin, header := r.Header.Get("Origin"), w.Header()
	if origin == "" {
		return false
	}
	header.Set("Vary", "Origin")
	allowed := door.Origins(x.config.Origins).Allow(origin)
	if allowed {
		header.Set("Access-Control-Allow-Origin", origin)
		header.Set("Access-Control-Expose-Headers", "Retry-After")
	}
	switch {
	case r.Method != http.MethodOptions && (allowed || r.URL.Path != CAPath):
		return false
	case allowed:
		header.Set("Access-Control-Allow-Methods", "GET, POST")
		header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Last-Event-ID")
		header.Set("Access-Control-Max-Age", "600")
		w.WriteHeader(http.StatusNoContent)
	default:
		x.fail(door.RefuseOrigin(origin))
	}
	return true
}
