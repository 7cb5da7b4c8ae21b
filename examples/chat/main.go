// Chat is a chat server with an actor for each room and each connection.
//
//	go run ./examples/chat
//	nc localhost 7000
//
// A client's first line is its name and its room, such as "ann lobby". On
// SIGTERM, every line that has been read still reaches its room's members.
package main

import (
	"context"
	"flag"
	"log"
	"net"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/runtime"
)

func main() {
	addr := flag.String("addr", "localhost:7000", "where to listen")
	flag.Parse()
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	rt := runtime.New()
	assemble(rt, listener.(*net.TCPListener))
	if err := rt.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// assemble adds the actors one after another, which makes them one drain group: they
// go on taking each other's messages until all are done.
func assemble(rt *runtime.Runtime, listener *net.TCPListener) {
	rooms := actors.NewGroup(newRoom)
	rt.Add("listener", runtime.Closer(listener))
	rt.Add("rooms", rooms)
	rt.Add("server", actors.New(func() actors.Actor[net.Conn] { return &server{listener: listener, rooms: rooms} }))
}
