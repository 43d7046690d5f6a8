// Prints how many bare round trips two processes make in a second, on the sort of socket that a `program` has.
// Its argument is the number of trips.

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

int main(int count, char **arguments) {
    int ends[2];
    char message[32] = {};
    const ssize_t size = sizeof message;
    if (count != 2 || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) return 1;
    if (fork() == 0) {
        close(ends[0]);
        while (read(ends[1], message, size) == size && write(ends[1], message, size) == size) {}
        return 0;
    }
    close(ends[1]);
    const long trips = std::atol(arguments[1]);
    const auto began = std::chrono::steady_clock::now();
    for (long trip = 0; trip < trips; trip++) {
        if (write(ends[0], message, size) != size || read(ends[0], message, size) != size) return 1;
    }
    std::printf("%f\n", trips / std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
    close(ends[0]);
    wait(nullptr);
}
