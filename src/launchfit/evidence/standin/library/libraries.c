// Libraries such as cuBLAS. They pick their own kernels, which are not judged, so their calls only succeed.
#include "standin.h"

#include <dlfcn.h>

void note_library_work(const char* library, const char* name) {
  find_origin(WHERE);
  Message message;
  begin(&message, "library");
  add_text(&message, "library", library);
  add_text(&message, "function", name);
  add_origin(&message);
  tell(&message);
}

// `evidence/standin/interfaces.py` says what each letter of a signature means.
static void fill_in(char kind, void* output, bool works) {
  static const int64_t zero;
  if (kind == 'a') return kernel_writes_anywhere(NULL);
  if (kind == 'h') {
    *(void**)output = new_handle();
    return;
  }
  if (kind == 'i') return set_bytes(output, &zero, sizeof(int));
  if (range_holding(&allocations, (Word)output) && works) return kernel_writes((Word)output, NULL);
  if (kind == '4' || kind == '8') memset(output, 0, kind - '0');
  if (kind != 'd' && works) note_uncomputed_read(NULL, 0);
}

int library_call(const char* library, const char* name, const char* signature, void** arguments) {
  const bool works = signature[0] == 'w';
  lock();
  if (works) note_library_work(library, name);
  for (size_t at = 0; signature[at + 1]; ++at)
    if (signature[at + 1] != '-' && arguments[at]) fill_in(signature[at + 1], arguments[at], works);
  unlock();
  return SUCCESS;
}

// cuBLAS

int copy_matrix(int rows, int columns, int width, const char* from, int from_stride, char* to,
                int to_stride) {
  return copy_rows_async(to, (size_t)to_stride * width, from, (size_t)from_stride * width,
                         (size_t)rows * width, columns, 0, NULL);
}

int copy_vector(int count, int width, const char* from, int from_step, char* to, int to_step) {
  if (from_step == 1 && to_step == 1) return copy(to, from, (size_t)count * width);
  return copy_matrix(1, count, width, from, from_step, to, to_step);
}

int give_one_algorithm(void* handle, void* operation, void* a, void* b, void* c, void* d, void* preference,
                       int wanted, void* results, int* count) {
  enum { RESULT_BYTES = 96 };

  memset(results, 0, RESULT_BYTES);
  *count = 1;
  return SUCCESS;
}

// cuDNN

int backend_attribute(void* descriptor, int attribute, int type, int64_t wanted, int64_t* count,
                      void* values) {
  enum { HEURISTIC_RESULTS = 202, CONFIGURATION_ENGINE = 300, ENGINE_COUNT = 802, INT64 = 3, INT32 = 23 };

  // There is one engine, which needs no workspace and has no knobs or notes.
  SET(count,
      attribute == HEURISTIC_RESULTS || attribute == CONFIGURATION_ENGINE || type == INT64 || type == INT32);
  if (type == INT64 && wanted > 0) SET((int64_t*)values, attribute == ENGINE_COUNT);
  if (type == INT32 && wanted > 0) SET((int32_t*)values, 0);
  return SUCCESS;
}

int execute_backend(void) {
  note_library_work("cuDNN", current_call.name);
  kernel_writes_anywhere(NULL);
  return SUCCESS;
}

int give_one_convolution(void* handle, void* x, void* w, void* convolution, void* y, int wanted, int* count,
                         void* results) {
  enum { RESULT_BYTES = 48 };

  memset(results, 0, RESULT_BYTES);
  *count = 1;
  return SUCCESS;
}

int find_one_convolution(void* handle, void* x, void* x_data, void* w, void* w_data, void* convolution,
                         void* y, void* y_data, int wanted, int* count, void* results) {
  return give_one_convolution(handle, x, w, convolution, y, wanted, count, results);
}

// PyTorch lays a recurrent network's weights out where cuDNN says, so the layout must be a possible one.
typedef struct {
  int gates, biases, directions, type, inputs, hidden, projected, layers;
} Recurrent;

int describe_recurrent(Recurrent* network, int algorithm, int cell, int bias, int direction, int input_mode,
                       int type, int precision, int math, int inputs, int hidden, int projected, int layers) {
  enum { LSTM = 2, GRU = 3 };

  *network = (Recurrent){cell == LSTM ? 4 : cell == GRU ? 3 : 1,
                         bias != 0,
                         direction + 1,
                         type,
                         inputs,
                         hidden,
                         projected,
                         layers};
  return SUCCESS;
}

static size_t element_bytes(const Recurrent* network) {
  return network->type == 0 ? 4 : network->type == 1 ? 8 : 2;
}

// A layer has a matrix for each gate's input, one for each gate's state, and perhaps a projection.
static void matrix_shape(const Recurrent* network, int layer, int matrix, int* rows, int* columns) {
  const bool is_projection = matrix == 2 * network->gates;
  const int inputs = layer < network->directions ? network->inputs : network->directions * network->projected;
  *rows = !is_projection ? network->hidden : network->projected < network->hidden ? network->projected : 0;
  *columns = is_projection ? network->hidden : matrix < network->gates ? inputs : network->projected;
}

static size_t elements_before(const Recurrent* network, int layer, int matrix) {
  const int each_layer = 2 * network->gates + 1;
  size_t elements = 0;
  for (int at = 0, rows, columns; at < layer * each_layer + matrix; ++at) {
    matrix_shape(network, at / each_layer, at % each_layer, &rows, &columns);
    elements += (size_t)rows * columns;
  }
  return elements;
}

// The biases follow all the matrices.
static size_t bias_at(const Recurrent* network, int layer, int matrix) {
  const size_t matrices = elements_before(network, network->layers * network->directions, 0);
  return matrices + ((size_t)layer * 2 * network->gates + matrix) * network->hidden * network->biases;
}

int recurrent_weight_bytes(void* handle, const Recurrent* network, size_t* size) {
  *size = bias_at(network, network->layers * network->directions, 0) * element_bytes(network);
  return SUCCESS;
}

static void describe_matrix(void* descriptor, int type, int rows, int columns) {
  // The real library keeps tensor descriptors, which need no GPU.
  void* cudnn = dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD);
  int (*set)(void*, int, int, const int*, const int*) = dlsym(cudnn, "cudnnSetTensorNdDescriptor");
  if (descriptor && set && rows)
    set(descriptor, type, 3, (int[]){1, rows, columns}, (int[]){rows * columns, columns, 1});
}

int recurrent_weights(void* handle, const Recurrent* network, int layer, size_t size, char* space, int matrix,
                      void* matrix_descriptor, void** matrix_address, void* bias_descriptor,
                      void** bias_address) {
  int rows, columns;
  matrix_shape(network, layer, matrix, &rows, &columns);
  const bool has_bias = network->biases && matrix < 2 * network->gates;
  SET(matrix_address, rows ? space + elements_before(network, layer, matrix) * element_bytes(network) : NULL);
  SET(bias_address, has_bias ? space + bias_at(network, layer, matrix) * element_bytes(network) : NULL);
  unlock();
  describe_matrix(matrix_descriptor, network->type, rows, columns);
  describe_matrix(bias_descriptor, network->type, has_bias ? rows : 0, 1);
  lock();
  return SUCCESS;
}
