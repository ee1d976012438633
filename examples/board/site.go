package main

import (
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
)

//go:embed web
var embedded embed.FS

// site serves the page, Ramify's browser module, the addresses to connect to, and tokens. No score passes through it.
func site(module string, urls []string, tokens http.Handler) http.Handler {
	web, _ := fs.Sub(embedded, "web")
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(web))
	mux.HandleFunc("GET /ramify.js", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, module) })
	mux.HandleFunc("GET /servers", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Join(urls, " ")) })
	mux.Handle("POST /token", tokens)

	policy := "default-src 'self'; connect-src 'self' " + strings.Join(urls, " ")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		mux.ServeHTTP(w, r)
	})
}
