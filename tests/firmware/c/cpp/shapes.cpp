#include "shapes.hpp"

namespace geometry {

const char *Shape::name() const { return "some shape"; }

Rectangle::Rectangle(int width, int height) : width_(width), height_(height) {}
int Rectangle::area() const { return width_ * height_; }
const char *Rectangle::name() const { return width_ == height_ ? "square" : "rectangle"; }

void Rectangle::scale(int factor)
{
    width_ *= factor;
    height_ *= factor;
}

Circle::Circle(int radius) : radius_(radius) {}
int Circle::area() const { return radius_ * radius_ * 355 / 113; }
void Circle::scale(int factor) { radius_ *= factor; }

bool operator<(const Shape &left, const Shape &right) { return left.area() < right.area(); }

} // namespace geometry
