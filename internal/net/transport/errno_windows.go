package transport

import "golang.org/x/sys/windows"

const errRefused, errInUse = windows.WSAECONNREFUSED, windows.WSAEADDRINUSE
