/* Loads and runs .sartor packages, from C99 and from any language that can call C.
 * A package holds native code: trust it as you would a library. */
#ifndef SARTOR_RUNTIME_H
#define SARTOR_RUNTIME_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SARTOR_C_API __attribute__((visibility("default")))
#define SARTOR_MAX_RANK 32

typedef enum sartor_status {
  SARTOR_OK = 0,
  /* A package or an argument is invalid, or a run failed. */
  SARTOR_FAILED = 1,
  /* An output's buffer is too small. Each output's `bytes` and `count` say what it needs. */
  SARTOR_BUFFER_TOO_SMALL = 2
} sartor_status;

/* The numbers are fixed, and are those of ONNX where it has the type. An element of fewer than
 * eight bits lies in the low bits of a byte of its own, and an int48 in an int64. */
enum {
  SARTOR_FLOAT32 = 1,
  SARTOR_UINT8 = 2,
  SARTOR_INT8 = 3,
  SARTOR_UINT16 = 4,
  SARTOR_INT16 = 5,
  SARTOR_INT32 = 6,
  SARTOR_INT64 = 7,
  SARTOR_BOOL = 9,
  SARTOR_FLOAT16 = 10,
  SARTOR_FLOAT64 = 11,
  SARTOR_UINT32 = 12,
  SARTOR_UINT64 = 13,
  SARTOR_COMPLEX64 = 14,
  SARTOR_BFLOAT16 = 16,
  SARTOR_FLOAT8_E4M3FN = 17,
  SARTOR_FLOAT8_E4M3FNUZ = 18,
  SARTOR_FLOAT8_E5M2 = 19,
  SARTOR_FLOAT8_E5M2FNUZ = 20,
  SARTOR_UINT4 = 21,
  SARTOR_INT4 = 22,
  SARTOR_FLOAT4_E2M1FN = 23,
  SARTOR_FLOAT8_E8M0FNU = 24,
  SARTOR_UINT2 = 25,
  SARTOR_INT2 = 26,
  SARTOR_FLOAT6_E2M3FN = 27,
  SARTOR_FLOAT6_E3M2FN = 28,
  SARTOR_INT48 = 128
};

/* Where a tensor's elements live. */
enum { SARTOR_CPU = 0 };
/* How many tensors a port holds. */
enum { SARTOR_TENSOR = 0, SARTOR_LIST = 1, SARTOR_OPTIONAL = 2, SARTOR_OPTIONAL_LIST = 3 };
/* The kinds of port. A run may leave out a default input. */
enum { SARTOR_INPUTS = 0, SARTOR_DEFAULT_INPUTS = 1, SARTOR_OUTPUTS = 2, SARTOR_VARIABLES = 3 };
/* A rank, a size, a count or a number of bytes that is not known, or of a tensor that is absent. */
enum { SARTOR_UNKNOWN = -1 };

/* Several threads may use one program at once. */
typedef struct sartor_program sartor_program;

/* A struct that begins with `size` may grow in later releases: set that to its sizeof. Zero is the
 * default for every other field, and a null pointer to options takes all the defaults. */
typedef struct sartor_load_options {
  size_t size;
  /* The maximum threads per run, including the caller's. By default, one per physical core. */
  int32_t threads;
  /* One of the package's instruction sets; by default, the best that this machine has. */
  const char *cpu;
  /* For a package that was compiled for a GPU: "vulkan:N", or by default the best one. */
  const char *device;
  /* If not 0, `sartor_load` maps the file, so that processes share its weights. The file must then
   * not be written into while the program lives; renaming another over it is safe. */
  int64_t map_file;
} sartor_load_options;

typedef struct sartor_run_options {
  size_t size;
  /* By default "main". */
  const char *function;
} sartor_run_options;

/* Describes an input, an output or a variable. Its strings last as long as the program. */
typedef struct sartor_port {
  size_t size;
  const char *name;
  /* Such as "float32[batch, 784]". */
  const char *type;
  int32_t dtype;
  int32_t container;
  int32_t rank;
  /* SARTOR_UNKNOWN where each run decides the size. */
  int64_t shape[SARTOR_MAX_RANK];
} sartor_port;

/* A dense row-major tensor. A list is one of these for each of its tensors, all with its name, and
 * an empty list is one of rank SARTOR_UNKNOWN. Leave out an optional that holds nothing. */
typedef struct sartor_input {
  /* Null stands for the port at this position. */
  const char *name;
  int32_t dtype;
  int32_t rank;
  const int64_t *shape;
  const void *data;
  /* The bytes at `data`, which must be enough for the shape. */
  size_t bytes;
  int32_t device;
} sartor_input;

/* A buffer for an output, which must not overlap an input or another output. A list fills the
 * entries that have its name, in order. An output that no entry names is thrown away. */
typedef struct sartor_output {
  /* Null stands for the port at this position. */
  const char *name;
  void *data;
  size_t capacity;
  int32_t device;

  /* Each call sets the rest. An entry that gets no tensor has the rank SARTOR_UNKNOWN. */
  int32_t dtype;
  int32_t rank;
  int64_t shape[SARTOR_MAX_RANK];
  int64_t bytes;
  /* How many tensors the port gives; SARTOR_UNKNOWN for an optional that holds nothing. */
  int64_t count;
} sartor_output;

/* Such as "0.1.0". */
SARTOR_C_API const char *sartor_version(void);
/* Why this thread's last call failed. It lasts until another call fails on the thread. */
SARTOR_C_API const char *sartor_last_error(void);

/* Reads the file into memory, so it may change or go afterwards. */
SARTOR_C_API sartor_status sartor_load(const char *path, const sartor_load_options *options,
                                       sartor_program **program);
/* Copies the bytes. */
SARTOR_C_API sartor_status sartor_load_bytes(const void *bytes, size_t count,
                                             const sartor_load_options *options,
                                             sartor_program **program);
/* The clone shares code and constants, and has variables of its own. */
SARTOR_C_API sartor_status sartor_clone(const sartor_program *program, sartor_program **clone);
/* Waits for the asynchronous runs first. Accepts null. */
SARTOR_C_API sartor_status sartor_free(sartor_program *program);

/* The instruction set in use. This and the next function return null for a null program. */
SARTOR_C_API const char *sartor_cpu(const sartor_program *program);
/* Null past the last function. */
SARTOR_C_API const char *sartor_function_name(const sartor_program *program, size_t index);
/* A null `function` is "main". Variables belong to no function. */
SARTOR_C_API sartor_status sartor_port_count(const sartor_program *program, const char *function,
                                             int32_t kind, size_t *count);
SARTOR_C_API sartor_status sartor_get_port(const sartor_program *program, const char *function,
                                           int32_t kind, size_t index, sartor_port *port);

/* Sets each output's type, shape and bytes, and runs nothing. An input's `data` may be null, unless
 * its values choose a variant. What depends on data is SARTOR_UNKNOWN. */
SARTOR_C_API sartor_status sartor_output_shapes(sartor_program *program,
                                                const sartor_run_options *options,
                                                const sartor_input *inputs, size_t input_count,
                                                sartor_output *outputs, size_t output_count);

/* Writes straight into the outputs, and allocates nothing once such shapes have been run. A run
 * that gives any status but SARTOR_OK changes no variable. */
SARTOR_C_API sartor_status sartor_run(sartor_program *program, const sartor_run_options *options,
                                      const sartor_input *inputs, size_t input_count,
                                      sartor_output *outputs, size_t output_count);

/* `message` is empty for SARTOR_OK, and lasts through the call. */
typedef void (*sartor_callback)(void *context, sartor_status status, const char *message);

/* Returns at once. Such runs go one at a time on a thread of the program, and finish in the order
 * of these calls. The entries and all that they point to must last until `callback`, which is
 * called once if this gives SARTOR_OK. It may start runs, but not wait for or free its own program.
 */
SARTOR_C_API sartor_status sartor_run_async(sartor_program *program,
                                            const sartor_run_options *options,
                                            const sartor_input *inputs, size_t input_count,
                                            sartor_output *outputs, size_t output_count,
                                            sartor_callback callback, void *context);
/* Returns once no asynchronous run is left, and the last callback has returned. */
SARTOR_C_API sartor_status sartor_wait(sartor_program *program);

/* These copy a value from, or to, the variable that `value` names. */
SARTOR_C_API sartor_status sartor_get_variable(const sartor_program *program, sartor_output *value);
SARTOR_C_API sartor_status sartor_set_variable(sartor_program *program, const sartor_input *value);
/* Starts a new sequence: clears all state, and leaves the other variables as they are. */
SARTOR_C_API sartor_status sartor_reset_state(sartor_program *program);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#endif
