// Preloaded by scripts/oshrun-loopback. Open MPI 5's launcher listens on every interface whatever
// it is told, so this binds each Internet socket to loopback instead.
#define _GNU_SOURCE
#include <netinet/in.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int socket, __CONST_SOCKADDR_ARG asked, socklen_t length) {
  union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_storage largest;
  } address = {0};
  memcpy(&address, asked.__sockaddr__, length < sizeof address ? length : sizeof address);
  if (address.any.sa_family == AF_INET) address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  if (address.any.sa_family == AF_INET6) address.v6.sin6_addr = in6addr_loopback;
  return (int)syscall(SYS_bind, socket, &address, length);
}
