/* cuBLASLt's stand-in: D = alpha * op(A) * op(B) + beta * C + bias, all column-major. */
#include "support/cuda/stand_in.h"

#define WORKSPACE_BYTES 1000

#define GET(kind, object, name, out)                                                   \
    REQUIRE(cublasLt##kind##GetAttribute(object, CUBLASLT_##name, &(out), sizeof(out), \
                                         &(size_t){ 0 }) == CUBLAS_STATUS_SUCCESS)

typedef struct {
    void *data;
    cudaDataType type;
    int32_t batch;
    int64_t rows, columns, down, across, next; /* of op(X); the last three are strides */
} matrix;

typedef struct {
    matrix a, b, c, d;
    double alpha, beta;
    uint32_t sums, epilogue;
    const void *bias;
    void *workspace;
} matmul;

static matrix read_matrix(cublasLtMatrixLayout_t layout, const void *data, int32_t operation)
{
    matrix m = { .data = (void *)data, .down = 1 };
    GET(MatrixLayout, layout, MATRIX_LAYOUT_TYPE, m.type);
    GET(MatrixLayout, layout, MATRIX_LAYOUT_ROWS, m.rows);
    GET(MatrixLayout, layout, MATRIX_LAYOUT_COLS, m.columns);
    GET(MatrixLayout, layout, MATRIX_LAYOUT_LD, m.across);
    GET(MatrixLayout, layout, MATRIX_LAYOUT_BATCH_COUNT, m.batch);
    GET(MatrixLayout, layout, MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, m.next);
    /* It starts no worse than the matrices within a batch do. */
    int64_t size = m.type == CUDA_R_16BF ? 2 : m.type == CUDA_R_32F ? 4 : 8;
    uintptr_t addresses = (uintptr_t)(16 | m.next * size);
    REQUIRE(m.across >= m.rows && (uintptr_t)data % (addresses & -addresses) == 0);
    REQUIRE(m.batch <= UINT16_MAX);
    return operation == CUBLAS_OP_N ? m : (matrix){ m.data, m.type,   m.batch, m.columns,
                                                    m.rows, m.across, 1,       m.next };
}

static int64_t place(const matrix *m, int64_t which, int64_t row, int64_t column)
{
    return which * m->next + row * m->down + column * m->across;
}

static double factor(const matmul *p, const matrix *m, int64_t which, int64_t row, int64_t column)
{
    double value = stand_in_load(m->type, m->data, place(m, which, row, column));
    return p->sums == CUBLAS_COMPUTE_32F_FAST_TF32 ? stand_in_tf32(value) : value;
}

static void multiply(const void *arguments)
{
    const matmul *p = arguments;
    memset(p->workspace, 0xff, WORKSPACE_BYTES);
    for (int64_t at = 0; at < p->d.batch * p->d.rows * p->d.columns; at++) {
        int64_t i = at % p->d.rows, j = at / p->d.rows % p->d.columns;
        int64_t which = at / p->d.rows / p->d.columns;
        double sum = 0;
        for (int64_t k = 0; k < p->a.columns; k++)
            sum += p->alpha * factor(p, &p->a, which, i, k) * factor(p, &p->b, which, k, j);
        if (p->beta != 0)
            sum += p->beta * stand_in_load(p->c.type, p->c.data, place(&p->c, which, i, j));
        if (p->epilogue == CUBLASLT_EPILOGUE_BIAS)
            sum += stand_in_load(p->d.type, p->bias, i);
        stand_in_store(p->d.type, p->d.data, place(&p->d, which, i, j), sum);
    }
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t a_layout,
                              const void *b, cublasLtMatrixLayout_t b_layout, const void *beta,
                              const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspace_bytes, cudaStream_t stream)
{
    int32_t of_a, of_b;
    cudaDataType scale;
    GET(MatmulDesc, operation, MATMUL_DESC_TRANSA, of_a);
    GET(MatmulDesc, operation, MATMUL_DESC_TRANSB, of_b);
    GET(MatmulDesc, operation, MATMUL_DESC_SCALE_TYPE, scale);
    matmul p = { read_matrix(a_layout, a, of_a),
                 read_matrix(b_layout, b, of_b),
                 read_matrix(c_layout, c, CUBLAS_OP_N),
                 read_matrix(d_layout, d, CUBLAS_OP_N),
                 stand_in_load(scale, alpha, 0),
                 stand_in_load(scale, beta, 0),
                 .workspace = workspace };
    GET(MatmulDesc, operation, MATMUL_DESC_COMPUTE_TYPE, p.sums);
    GET(MatmulDesc, operation, MATMUL_DESC_EPILOGUE, p.epilogue);
    GET(MatmulDesc, operation, MATMUL_DESC_BIAS_POINTER, p.bias);
    REQUIRE(p.a.rows == p.d.rows && p.a.columns == p.b.rows && p.b.columns == p.d.columns);
    REQUIRE(p.a.batch == p.d.batch && p.b.batch == p.d.batch && p.a.type == p.b.type);
    REQUIRE(scale == p.d.type && (p.sums == CUBLAS_COMPUTE_64F) == (scale == CUDA_R_64F));
    REQUIRE(handle && algo->data[0] == p.epilogue && (uintptr_t)p.bias % 16 == 0);
    REQUIRE(workspace_bytes >= WORKSPACE_BYTES && (uintptr_t)workspace % 256 == 0);
    return stand_in_queue(stream, multiply, &p, sizeof p) ? CUBLAS_STATUS_EXECUTION_FAILED
                                                          : CUBLAS_STATUS_SUCCESS;
}

/* It has no epilogue for a result of one row. */
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int room,
                                              cublasLtMatmulHeuristicResult_t results[], int *count)
{
    uint32_t epilogue;
    GET(MatmulDesc, operation, MATMUL_DESC_EPILOGUE, epilogue);
    if (epilogue == CUBLASLT_EPILOGUE_BIAS && read_matrix(d, NULL, CUBLAS_OP_N).rows == 1)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    *count = 1;
    results[0] = (cublasLtMatmulHeuristicResult_t){ .algo.data = { epilogue },
                                                    .workspaceSize = WORKSPACE_BYTES };
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *out)
{
    *out = stand_in_new(1);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle)
{
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}
