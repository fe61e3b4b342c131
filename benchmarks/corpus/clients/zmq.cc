// One message over a local socket, which takes an I/O thread, and then a shutdown.
#include <unistd.h>
#include <zmq.h>

#include <cstdlib>

int main() {
  void* context = zmq_ctx_new();
  void* in = zmq_socket(context, ZMQ_PULL);
  void* out = zmq_socket(context, ZMQ_PUSH);
  char text[8];
  if (zmq_bind(in, "ipc://client.sock") || zmq_connect(out, "ipc://client.sock")) std::abort();
  if (zmq_send(out, "ping", 4, 0) != 4 || zmq_recv(in, text, sizeof text, 0) != 4) std::abort();
  zmq_close(out);
  zmq_close(in);
  zmq_ctx_term(context);
  usleep(100000);
}
