// Command codeindex-zoekt serves a folder of shards on a Unix socket, with zoekt-webserver's gRPC service.
//
// Zoekt has no authentication and its webserver listens only on TCP, where every user of a machine could search.
// The socket's folder keeps them out. The program ends with its standard input, so it cannot outlive its parent.
package main

import (
	"io"
	"log"
	"net"
	"os"
	"path/filepath"

	"github.com/sourcegraph/zoekt/cmd/zoekt-webserver/grpc/server"
	webserver "github.com/sourcegraph/zoekt/grpc/protos/zoekt/webserver/v1"
	"github.com/sourcegraph/zoekt/search"
	"google.golang.org/grpc"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: codeindex-zoekt SHARDS SOCKET")
	}
	shards, socket := os.Args[1], os.Args[2]
	folder := filepath.Dir(socket)
	if info, err := os.Stat(folder); err != nil || info.Mode().Perm()&0o077 != 0 {
		log.Fatalf("%s must be a folder that is closed to other users", folder)
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		// A parent that was killed cannot clear up. Only an empty folder goes.
		_ = os.Remove(socket)
		_ = os.Remove(folder)
		os.Exit(0)
	}()
	// The variant that does not wait for the shards would hide a failure to watch for new ones.
	searcher, err := search.NewDirectorySearcher(shards)
	if err != nil {
		log.Fatalf("cannot watch %s, perhaps for lack of inotify watches or instances: %v", shards, err)
	}
	service := grpc.NewServer()
	webserver.RegisterWebserverServiceServer(service, server.NewServer(searcher))
	log.Fatal(service.Serve(listener))
}
