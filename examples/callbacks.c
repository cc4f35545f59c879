/* Trains the model of a config file with callbacks of its own, until it is good enough.
 *
 *     mpirun -n 2 build/examples/callbacks */
#include <inttypes.h>
#include <rankflow.h>

#define FOLDER "runs/callbacks"

static const char config[] = "data: {train: callbacks.csv, validation: 0.2}\n"
                             "inputs: {x: {columns: [x]}, y: {columns: [y]}}\n"
                             "model: [{layer: dense, input: x, units: 1}]\n"
                             "loss: {type: mean_squared_error, target: y}\n"
                             "optimizer: {type: sgd, learning_rate: 0.1}\n"
                             "train: {batch_size: 16, epochs: 100}\n";

static rf_status write_job(void)
{
    FILE *yaml = fopen("callbacks.yaml", "w"), *csv = fopen("callbacks.csv", "w");
    bool written = yaml && csv && fputs(config, yaml) >= 0 && fputs("x,y\n", csv) >= 0;
    for (int i = -50; written && i < 50; i++)
        written = fprintf(csv, "%g,%g\n", i / 50.0, 3 * i / 50.0 - 1) > 0;
    written &= yaml && fclose(yaml) == 0;
    written &= csv && fclose(csv) == 0;
    return written ? RF_OK : rf_error(RF_ERR_IO, "cannot write callbacks.yaml and callbacks.csv");
}

static rf_status count_step(rf_trainer *trainer, void *steps)
{
    (void)trainer;
    ++*(int *)steps;
    return RF_OK;
}

static rf_status stop_when_good_enough(rf_trainer *trainer, void *unused)
{
    (void)unused;
    double loss = 0;
    rf_status status = rf_trainer_metric(trainer, "val_loss", &loss);
    if (status == RF_OK && loss < 1e-4)
        rf_trainer_stop(trainer);
    return status;
}

int main(void)
{
    RF_CHECK(write_job()); /* before the ranks meet, so all have finished when any reads it */
    rf_cluster *cluster;
    rf_trainer *trainer;
    RF_CHECK(rf_cluster_open(NULL, &cluster));
    RF_CHECK(rf_trainer_create(cluster, "callbacks.yaml", FOLDER, NULL, &trainer));

    int steps = 0;
    RF_CHECK(rf_trainer_add_callbacks(trainer, RF_OPTIONS(rf_callbacks, .on_step = count_step,
                                                          .on_epoch = stop_when_good_enough,
                                                          .context = &steps)));
    RF_CHECK(rf_trainer_run(trainer));
    if (rf_cluster_rank(cluster) == 0)
        printf("took %d steps; " FOLDER "/model.h5 is of step %" PRId64 ", epoch %" PRId64 "\n",
               steps, rf_trainer_step(trainer), rf_trainer_epoch(trainer));
    rf_trainer_destroy(trainer);
    RF_CHECK(rf_cluster_close(cluster));
    return 0;
}
