//! The short form of the fault drills that need a cluster.

use codeindex_e2e::{
    cluster::on_test_bed,
    drill::{self, Fault, OnCluster, Origin},
};

use super::{scenario_alone, skip};

#[test]
fn two_replicas_answer_through_the_loss_of_a_job_the_operator_a_replica_and_the_api_server() {
    if !on_test_bed() {
        return skip("only the test bed's containers and API server can be killed");
    }
    scenario_alone(|namespace| {
        let (origin, site) = Origin::start(namespace.cluster.host_ip)?;
        drill::run(&OnCluster::start(namespace, site, 2)?, &origin, &Fault::OF_CLUSTER, 1).map(drop)
    });
}
