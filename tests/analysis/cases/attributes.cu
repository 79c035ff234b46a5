// Each line has a kernel, its launch, and the verdict on an H200.
#define K(n) __global__ void n() {}
#define SET(k, a, v) cudaFuncSetAttribute(k, cudaFuncAttribute##a, v)
#define OPT(k, v) SET(k, MaxDynamicSharedMemorySize, v)
static void require4(void (*k)()) { SET(k, RequiredClusterWidth, 4); SET(k, RequiredClusterHeight, 1); SET(k, RequiredClusterDepth, 1); }
static cudaLaunchAttribute cluster(unsigned x, int id = 4) { cudaLaunchAttribute a{}; a.id = (cudaLaunchAttributeID)id; a.val.clusterDim = {x, 1, 1}; return a; }
static cudaLaunchAttribute cooperative() { cudaLaunchAttribute a{}; a.id = cudaLaunchAttributeCooperative; a.val.cooperative = 1; return a; }
static void launch(void (*k)(), int grid, int block, cudaLaunchAttribute one, cudaLaunchAttribute other = {}) {
  cudaLaunchAttribute both[] = {one, other};
  cudaLaunchConfig_t config{dim3(grid), dim3(block), 0, 0, both, 2};
  cudaLaunchKernelEx(&config, k);
}
static void node(cudaGraph_t graph, void (*k)(), int grid, cudaLaunchAttribute given) {
  cudaGraphNode_t made;
  cudaKernelNodeParams sizes{(void*)k, dim3(grid), dim3(128)};
  cudaGraphAddKernelNode(&made, graph, nullptr, 0, &sizes);
  cudaGraphKernelNodeSetAttribute(made, given.id, &given.val);
}
static int blocks(void (*k)(), int smem) { int n; cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, k, 128, smem); return n; }
void set_up(const void*);
void set_up_all();

K(carved_answer) void a() { SET(carved_answer, PreferredSharedMemoryCarveout, 0); carved_answer<<<1, 1024 * blocks(carved_answer, 32768)>>>(); }  // safe
K(uncarved_answer) void b() { uncarved_answer<<<1, 1024 * blocks(uncarved_answer, 32768)>>>(); }  // fails
K(carved_grid) void c() { SET(carved_grid, PreferredSharedMemoryCarveout, 0); cudaLaunchCooperativeKernel((void*)carved_grid, 264, 128, nullptr, 32768); }  // fails
K(uncarved_grid) void d() { cudaLaunchCooperativeKernel((void*)uncarved_grid, 264, 128, nullptr, 32768); }  // safe
K(required_of_7) void e() { require4(required_of_7); required_of_7<<<7, 32>>>(); }  // fails
K(required_of_8) void f() { require4(required_of_8); required_of_8<<<8, 32>>>(); }  // safe
K(required_elsewhere) void g() { require4(required_elsewhere); } void h() { required_elsewhere<<<7, 32>>>(); }  // unknown
K(cooperative_node) void i(cudaGraph_t graph) { node(graph, cooperative_node, 100000, cooperative()); }  // fails
K(clustered_node) void j(cudaGraph_t graph) { node(graph, clustered_node, 7, cluster(32)); }  // fails
K(fitting_node) void k(cudaGraph_t graph) { node(graph, fitting_node, 8, cluster(4)); }  // safe
K(preferred_of_6) void l() { launch(preferred_of_6, 6, 32, cluster(2), cluster(4, 11)); }  // fails
K(preferred_of_8) void m() { launch(preferred_of_8, 8, 32, cluster(2), cluster(4, 11)); }  // safe
K(clusters_of_264) void n() { launch(clusters_of_264, 264, 1024, cluster(8), cooperative()); }  // unknown
K(clusters_of_64) void o() { launch(clusters_of_64, 64, 1024, cluster(8), cooperative()); }  // safe
K(new_launch_attribute) void p() { launch(new_launch_attribute, 8, 32, cluster(1, 40)); }  // unknown
K(new_kernel_attribute) void q() { cudaFuncSetAttribute(new_kernel_attribute, (cudaFuncAttribute)40, 1); new_kernel_attribute<<<1, 32>>>(); }  // unknown
__global__ void second_refused() { __shared__ volatile char s[16384]; s[threadIdx.x] = s[blockIdx.x]; } void r() { OPT(second_refused, 65536); OPT(second_refused, 232448); second_refused<<<1, 32, 65536>>>(); }  // safe
K(lowered) static int at_start = OPT(lowered, 65536); void s() { OPT(lowered, 1024); } void t() { lowered<<<1, 32, 65536>>>(); }  // unknown
K(kept) static int also_at_start = OPT(kept, 65536); void u() { kept<<<1, 32, 65536>>>(); }  // safe
K(lowered_after_once) void v() { OPT(lowered_after_once, 1024); } void w() { static bool done; if (!done) { OPT(lowered_after_once, 65536); done = true; } lowered_after_once<<<1, 32, 65536>>>(); }  // unknown
K(handed_over) void x() { set_up((void*)handed_over); handed_over<<<1, 32, 65536>>>(); }  // unknown
K(named_elsewhere) void y() { set_up_all(); named_elsewhere<<<1, 32, 65536>>>(); }  // unknown
static K(out_of_reach) void z() { set_up_all(); out_of_reach<<<1, 32, 65536>>>(); }  // fails
enum class Kind { Half, Float, Double = 4 };
K(own_values) void aa(Kind kind) { own_values<<<1, kind == Kind::Half ? 64 : kind == Kind::Float ? 128 : kind == Kind::Double ? 256 : 2048>>>(); }  // unknown
K(forgotten_value) void ab(Kind kind) { forgotten_value<<<1, kind == Kind::Half ? 64 : kind == Kind::Float ? 128 : 2048>>>(); }  // fails
K(no_opt_in_answer) void ac() { no_opt_in_answer<<<132 * blocks(no_opt_in_answer, 65536), 128>>>(); }  // unknown
