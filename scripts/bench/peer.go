// Choice among 8 senders, with Go's select. Takes OPERATIONS and prints operations a second.
package main

import (
	"fmt"
	"os"
	"strconv"
	"time"
)

func sender() <-chan bool {
	out := make(chan bool)
	go func() {
		for {
			out <- true
		}
	}()
	return out
}

func main() {
	operations, _ := strconv.Atoi(os.Args[1])
	a, b, c, d, e, f, g, h := sender(), sender(), sender(), sender(), sender(), sender(), sender(), sender()
	began := time.Now()
	for left := operations; left > 0; left-- {
		select {
		case <-a:
		case <-b:
		case <-c:
		case <-d:
		case <-e:
		case <-f:
		case <-g:
		case <-h:
		}
	}
	fmt.Println(float64(operations) / time.Since(began).Seconds())
}
