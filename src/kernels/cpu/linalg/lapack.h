/* The LAPACK routines that we call. OpenBLAS has them, but not every build has a header for them.
 *
 * Fortran takes each argument by address, and then the length of each text. Where the real and the
 * complex routine take the same arguments, they share a type. */
#ifndef RF_KERNELS_CPU_LINALG_LAPACK_H
#define RF_KERNELS_CPU_LINALG_LAPACK_H

#include <stddef.h>

typedef void rf_potrf(const char *uplo, const int *n, double *a, const int *lda, int *info, size_t);
typedef void rf_trtrs(const char *uplo, const char *trans, const char *diag, const int *n,
                      const int *nrhs, const double *a, const int *lda, double *b, const int *ldb,
                      int *info, size_t, size_t, size_t);
typedef void rf_geequb(const int *m, const int *n, const double *a, const int *lda, double *r,
                       double *c, double *rowcnd, double *colcnd, double *amax, int *info);
typedef double rf_lange(const char *norm, const int *m, const int *n, const double *a,
                        const int *lda, double *work, size_t);
typedef void rf_getrf(const int *m, const int *n, double *a, const int *lda, int *ipiv, int *info);
typedef void rf_gecon(const char *norm, const int *n, const double *a, const int *lda,
                      const double *anorm, double *rcond, double *work, void *iwork_or_rwork,
                      int *info, size_t);
typedef void rf_getrs(const char *trans, const int *n, const int *nrhs, const double *a,
                      const int *lda, const int *ipiv, double *b, const int *ldb, int *info,
                      size_t);
typedef void rf_geqrf(const int *m, const int *n, double *a, const int *lda, double *tau,
                      double *work, const int *lwork, int *info);
typedef void rf_orgqr(const int *m, const int *n, const int *k, double *a, const int *lda,
                      const double *tau, double *work, const int *lwork, int *info);

rf_potrf dpotrf_, zpotrf_;
rf_trtrs dtrtrs_, ztrtrs_;
rf_geequb dgeequb_, zgeequb_;
rf_lange dlange_, zlange_;
rf_getrf dgetrf_, zgetrf_;
rf_gecon dgecon_, zgecon_;
rf_getrs dgetrs_, zgetrs_;
rf_geqrf dgeqrf_, zgeqrf_;
rf_orgqr dorgqr_, zungqr_;

void dgesdd_(const char *jobz, const int *m, const int *n, double *a, const int *lda, double *s,
             double *u, const int *ldu, double *vt, const int *ldvt, double *work, const int *lwork,
             int *iwork, int *info, size_t);
void zgesdd_(const char *jobz, const int *m, const int *n, double *a, const int *lda, double *s,
             double *u, const int *ldu, double *vt, const int *ldvt, double *work, const int *lwork,
             double *rwork, int *iwork, int *info, size_t);
void dsyevd_(const char *jobz, const char *uplo, const int *n, double *a, const int *lda, double *w,
             double *work, const int *lwork, int *iwork, const int *liwork, int *info, size_t,
             size_t);
void zheevd_(const char *jobz, const char *uplo, const int *n, double *a, const int *lda, double *w,
             double *work, const int *lwork, double *rwork, const int *lrwork, int *iwork,
             const int *liwork, int *info, size_t, size_t);

#endif
