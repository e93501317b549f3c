// Times OctoMap's insertion of clouds. Arguments: the resolution, the sensor's x, y and z, and files
// of float32 points. For each file it prints the CPU seconds, in the quicker of OctoMap's two modes.

#include <octomap/OcTree.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <string>

int main(int count, char** arguments) {
    const auto number = [&](int i) { return std::stod(arguments[i]); };
    const octomap::point3d origin(number(2), number(3), number(4));
    octomap::OcTree by_points(number(1)), by_voxels(number(1));
    for (int i = 5; i < count; ++i) {
        octomap::Pointcloud cloud;
        std::ifstream file(arguments[i], std::ios::binary);
        for (float p[3]; file.read(reinterpret_cast<char*>(p), sizeof p);) cloud.push_back(p[0], p[1], p[2]);
        const auto seconds = [&](octomap::OcTree& tree, bool discretize) {
            const std::clock_t start = std::clock();
            tree.insertPointCloud(cloud, origin, -1.0, false, discretize);
            return double(std::clock() - start) / CLOCKS_PER_SEC;
        };
        std::printf("%g\n", std::min(seconds(by_points, false), seconds(by_voxels, true)));
    }
}
